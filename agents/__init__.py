"""Fanline's Faust application: one agent for each stage of the pipeline.

    posts.py      row changes of posts, and the scheduler for drafts and future posts
    classify.py   `route` and `classify`: push or pull, with the hysteresis table
    fanout.py     `deliver`, `bulk` and `imports`: pushed posts into followers' feeds
    celebrity.py  pulled posts into their author's timeline
    backfill.py   `follows` and `backfill`: feeds catch up with follows and unfollows
    cleanup.py    deleted and hidden posts out of feeds
    worker.py     `fanline worker`, which runs some of those agents in one process
    runtime/      the consumer, the stream and the supervision that every agent runs on

Each stage has a Faust app and a consumer group of its own, so that a backlog in one stalls no other. An app needs the
settings, and is built anew when Faust crashes or Kafka stalls, so agents are declared inside functions that are given
the app. An unexpected error in an agent is not retried: it stops the process.
The work itself is in `pipeline/stages/`, where `fanline replay` can run it without Faust.
"""
