"""`fanline init`: make whatever is missing, and return once changes flow."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from pipeline.errors import Unavailable
from pipeline.ops import foreign
from pipeline.ops.capturing import Capturing
from pipeline.ops.scheduled import record_scheduled_posts
from pipeline.settings import Settings
from pipeline.stores.backend import Backend, checked_fragments
from pipeline.stores.kafka.broker import Broker, open_broker
from pipeline.stores.kafka.connector import capture_config, connection_config, without_secrets
from pipeline.stores.kafka.names import TopicNames, TopicSpec
from pipeline.stores.kafka.provision import check_brokers, create_topics
from pipeline.stores.postgres import provision, publications, refusals
from pipeline.stores.postgres.bookmarks import Bookmarks
from pipeline.stores.postgres.capture import find_slot, gap_statement
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.rule_checks import check_stored_rules
from pipeline.stores.postgres.server import describe_server

_STARTER_COLUMNS: tuple[tuple[str, ...], tuple[str, ...]] = (
    ("id", "author_id", "created_at", "is_private", "deleted_at"),
    ("follower_id", "followee_id"),
)


class Options(NamedTuple):
    starter_schema: bool = False
    allow_unlimited_wal: bool = False
    timeout: float = 180


class Plan(NamedTuple):
    statements: list[str]
    topics: list[TopicSpec]
    connector: dict[str, Any] | None


async def open_admin(settings: Settings, timeout: float = 60) -> Database:
    return await Database.open(provision.admin_url(settings), size=2, timeout=timeout, prepare=False)


async def plan(settings: Settings, *, starter_schema: bool) -> Plan:
    """What `install` would make, without secrets."""
    connection = {} if settings.cdc_slot else connection_config(settings)
    with closing(await open_admin(settings)) as db:
        await refusals.check_namespace(db, settings)
        statements = await provision.starter_statements(db, settings) if starter_schema else []
        if statements:  # there are no tables to ask yet; `init` records the rules when it is run
            user_type, rules, columns = "int8", "", _STARTER_COLUMNS
        else:
            layout = (await checked_fragments(db, settings)).layout
            await refusals.check_tables(db, layout)
            user_type, rules = layout.user_ids.sql_type, layout.rules
            columns = (layout.watched_post_columns, layout.watched_follow_columns)
        statements += provision.own_statements(settings, user_type, rules)
        if settings.cdc_slot:
            return Plan(statements, TopicNames(settings).specs(), None)
        statements += await publications.repairs(db, settings)
        if await find_slot(db, settings.slot) is None:
            statements.append(provision.slot_statement(settings))
        config = capture_config(settings, *columns, (await describe_server(db)).database) | connection
        return Plan(statements, TopicNames(settings).specs(), _document(settings, config))


async def install(settings: Settings, options: Options, say: Callable[[str], None]) -> dict[str, Any] | None:
    """Returns the connector, if it is left for an administrator to register."""
    for name in ("postgres_url", "redis_url", "kafka_brokers"):
        settings.address(name)
    if settings.cdc_slot is None:
        connection_config(settings)  # refuses an address that Debezium cannot use, before anything is made
    with closing(await open_admin(settings, options.timeout)) as admin:
        await refusals.check_server(admin, settings, allow_unlimited_wal=options.allow_unlimited_wal)
        async with open_broker(settings) as broker:
            await check_brokers(broker)
            if settings.cdc_slot:
                await foreign.check_topics(broker, settings)
            say("Setting up Postgres")
            with provision.as_administrator():
                await _set_up_postgres(admin, settings, options)
            say("Creating topics")
            await _set_up_topics(admin, broker, settings)
            if settings.cdc_slot:
                await foreign.join(admin, broker, settings)
        backend = await Backend.open(settings)
        try:
            await _meet_redis(backend, say)
            say("Starting change capture")
            config = await Capturing(admin, backend, say).start(options.timeout)
            await record_scheduled_posts(backend)
        finally:
            await backend.close()
    if settings.cdc_slot:  # the tables' topics may have been empty, but by now a heartbeat has arrived
        async with open_broker(settings) as broker:
            await foreign.check_records(broker, [TopicNames(settings).heartbeat])
    return config and _document(settings, config)


async def _set_up_topics(db: Database, broker: Broker, settings: Settings) -> None:
    """A topic that was deleted took its unread records with it, and the offsets that would show their loss."""
    specs = TopicNames(settings).specs()
    names = {spec.name for spec in specs}
    if missing := names - (await broker.partitions(names)).keys():
        await provision.execute(db, [gap_statement(settings.namespace)])
        await Bookmarks(db, settings.namespace).forget(missing)
    await create_topics(broker, specs)


async def _meet_redis(backend: Backend, say: Callable[[str], None]) -> None:
    """If this fails, the first process to reach Redis does it."""
    try:
        await backend.redis.meet_servers()
    except Unavailable as error:
        say(f"Warning: {str(error).rstrip('.')}. Until Redis answers, feeds come from SQL. Check FANLINE_REDIS_URL.")


def _document(settings: Settings, config: dict[str, str]) -> dict[str, Any]:
    return {"name": settings.namespace, "config": without_secrets(config)}


async def _set_up_postgres(db: Database, settings: Settings, options: Options) -> None:
    """The runtime role is tried first: it may lack a grant, or be under row-level security."""
    if options.starter_schema:
        await provision.execute(db, await provision.starter_statements(db, settings))
    runtime = await Database.open(settings.address("postgres_url"), size=2, timeout=options.timeout, prepare=False)
    with closing(runtime):
        sql = await checked_fragments(runtime, settings)
    await refusals.check_tables(db, sql.layout)
    await refusals.check_user_type(db, settings.namespace, sql.user_type)
    await check_stored_rules(db, sql)
    statements = provision.own_statements(settings, sql.user_type, sql.layout.rules)
    if settings.cdc_slot is None and (publishing := await publications.repairs(db, settings)):
        statements += [*publishing, gap_statement(settings.namespace)]
    await provision.execute(db, statements)
