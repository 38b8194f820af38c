"""A real worker that soon gives up on a stalled lane: `python -m tests.support.short_timeouts [STAGE...]`."""


def main():
    from agents import __main__, runtime

    runtime._LONGEST_READY_STALL, runtime._LONGEST_STALL = 3, 15
    __main__.main()


if __name__ == "__main__":
    main()
