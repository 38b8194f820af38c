import tomllib

from pipeline.config.settings import Settings
from pipeline.reader import FeedReader


def ids(page):
    return [item["id"] for item in page.items]


def reader_for(site, scorer=None, **settings):
    return FeedReader(Settings(**{**tomllib.loads(site.config), **site.values, **settings}), scorer=scorer)


async def ranked_pages(reader, user, limit, cursor=None, **options):
    pages = []
    while True:
        page = await reader.read(user, limit=limit, cursor=cursor, order="ranked", **options)
        pages.append(ids(page))
        if (cursor := page.next_cursor) is None:
            return pages


def joined(pages):
    return [post for page in pages for post in page]


def oldest_first(user_id, posts):
    return range(len(posts))
