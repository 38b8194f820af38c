"""Print a user's whole feed, then its three best posts: python read_feed.py USER_ID"""

import asyncio
import sys

from pipeline.reader import FeedReader


def longest_first(user_id, posts):
    return [len(post["body"]) for post in posts]


async def main(user_id):
    async with FeedReader(scorer=longest_first) as reader:
        cursor = None
        while True:
            page = await reader.read(user_id, limit=50, cursor=cursor)
            for post in page.items:
                print("newest", post["id"], post["author"]["handle"])
            if (cursor := page.next_cursor) is None:
                break

        page = await reader.read(user_id, limit=3, order="ranked", suggest=True)
        for post in page.items:
            print("suggested" if post.get("suggested") else "best", post["id"], post["author"]["handle"])


asyncio.run(main(sys.argv[1]))
