"""A Postgres URL means what it means to psql, and an option that cannot be honoured is named."""

import socket
from contextlib import closing
from urllib.parse import urlsplit

import asyncpg
import pytest

from pipeline.capture.connector import connection_config
from pipeline.config.settings import Settings
from pipeline.errors import UsageError
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.urls import connect_arguments


@pytest.fixture
def url(stack):
    return stack.env()["FANLINE_POSTGRES_URL"]


async def value_at(url, expression):
    with closing(await Database.open(url, size=1, timeout=10)) as db:
        return await db.value(f"SELECT {expression}")


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=10&channel_binding=prefer&sslmode=prefer",
        "connect_timeout=0&gssencmode=disable&client_encoding=LATIN1&sslcompression=0&sslsni=1",
        "target_session_attrs=read-write&load_balance_hosts=random&hostaddr=127.0.0.1",
        "keepalives=0&krbsrvname=postgres&gsslib=gssapi&ssl_min_protocol_version=TLSv1.2&requiressl=0",
    ],
)
async def test_libpqs_options_are_not_sent_as_server_settings(url, options):
    assert await value_at(f"{url}?{options}", "'投稿'") == "投稿"


@pytest.mark.parametrize(
    ("options", "setting", "value"),
    [
        ("application_name=mine&fallback_application_name=other", "application_name", "mine"),
        ("fallback_application_name=other", "application_name", "other"),
        ("options=-c%20work_mem%3D7MB", "work_mem", "7MB"),
        ("work_mem=9MB", "work_mem", "9MB"),
    ],
)
async def test_settings_reach_the_server(url, options, setting, value):
    assert await value_at(f"{url}?{options}", f"current_setting('{setting}')") == value


async def test_keepalive_options_reach_the_socket(url):
    connection = await asyncpg.connect(**connect_arguments(f"{url}?keepalives_interval=17"))
    interval = connection._transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL)
    await connection.close()
    assert interval == 17


@pytest.mark.parametrize(
    "option",
    [
        "channel_binding=require",
        "gssencmode=require",
        "sslmode=maybe",
        "connect_timeout=soon",
        "port=0",
        "pgbouncer=true",
    ],
)
async def test_an_option_that_cannot_be_honoured_is_named(url, option):
    with pytest.raises(UsageError, match=option.partition("=")[0]):
        await value_at(f"{url}?{option}", "1")


async def test_a_variable_that_asks_for_more_security_is_not_ignored(url, monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(UsageError, match="channel_binding=require"):
        await value_at(url, "1")
    assert await value_at(f"{url}?channel_binding=prefer", "1") == 1


async def test_a_command_exits_with_status_2(new_site):
    site = await new_site(init=False)
    result = await site.fanline("init", FANLINE_POSTGRES_URL=f"{site.url}?channel_binding=require")
    assert (result.code, "channel_binding=require" in result.err) == (2, True), result


async def test_the_password_may_be_in_pgpassword(url, monkeypatch):
    parts = urlsplit(url)
    monkeypatch.setenv("PGPASSWORD", parts.password)
    bare = url.replace(f":{parts.password}@", "@")
    assert await value_at(bare, "current_user") == parts.username
    assert connection_config(Settings(postgres_url=bare))["database.password"] == parts.password
