"""A real worker that soon gives up on a stalled lane: `python -m tests.support.short_timeouts [STAGE...]`."""


def main():
    from agents import __main__
    from agents.runtime import supervisor

    supervisor._UNREADY_AFTER_SECONDS, supervisor._RESTART_AFTER_SECONDS = 3, 15
    __main__.main()


if __name__ == "__main__":
    main()
