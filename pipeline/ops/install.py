"""`fanline init`: make whatever is missing, and return once changes flow."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from pipeline.errors import FanlineError, Unavailable, UsageError
from pipeline.ops.capturing import Capturing
from pipeline.settings import Settings
from pipeline.stages.lanes import lanes
from pipeline.stores.backend import Backend, checked_fragments
from pipeline.stores.kafka.broker import Broker, TopicSpec, open_broker
from pipeline.stores.kafka.connector import connector_config, without_secrets
from pipeline.stores.kafka.names import TopicNames
from pipeline.stores.postgres import provision
from pipeline.stores.postgres.capture import gap_statement
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.rule_checks import check_stored_rules
from schemas import debezium
from schemas.errors import BadRecord

_STARTER_COLUMNS: tuple[tuple[str, ...], tuple[str, ...]] = (
    ("id", "author_id", "created_at", "is_private", "deleted_at"),
    ("follower_id", "followee_id"),
)


class Options(NamedTuple):
    starter_schema: bool = False
    allow_unlimited_wal: bool = False
    timeout: float = 120


class Plan(NamedTuple):
    statements: list[str]
    topics: list[TopicSpec]
    connector: dict[str, Any] | None


async def open_admin(settings: Settings, timeout: float = 60) -> Database:
    return await Database.open(provision.admin_url(settings), size=2, timeout=timeout, prepare=False)


async def plan(settings: Settings, *, starter_schema: bool) -> Plan:
    """What `install` would make, without secrets."""
    with closing(await open_admin(settings)) as db:
        statements = await provision.starter_statements(db) if starter_schema else []
        if statements:  # there are no tables to ask yet; `init` records the rules when it is run
            user_type, rules, columns = "int8", "", _STARTER_COLUMNS
        else:
            layout = (await checked_fragments(db, settings)).layout
            user_type, rules = layout.user_ids.sql_type, layout.rules
            columns = (layout.watched_post_columns, layout.watched_follow_columns)
        statements += provision.own_statements(settings, user_type, rules)
        if settings.cdc_slot:
            return Plan(statements, TopicNames(settings).specs(), None)
        statements += [*await provision.publication_statements(db, settings), provision.slot_statement(settings)]
        config = connector_config(settings, *columns, await db.value("SELECT current_database()"))
        return Plan(statements, TopicNames(settings).specs(), _document(settings, config))


async def install(settings: Settings, options: Options, say: Callable[[str], None]) -> dict[str, Any] | None:
    """Returns the connector, if it is left for an administrator to register."""
    for name in ("postgres_url", "redis_url", "kafka_brokers"):
        settings.address(name)
    with closing(await open_admin(settings, options.timeout)) as admin:
        await provision.check_server(admin, settings, allow_unlimited_wal=options.allow_unlimited_wal)
        async with open_broker(settings) as broker:
            say("Setting up Postgres")
            await _set_up_postgres(admin, settings, options)
            say("Creating topics")
            await broker.create(TopicNames(settings).specs())
            if settings.cdc_slot:
                await _join_foreign_topics(broker, settings)
        backend = await Backend.open(settings)
        try:
            with suppress(Unavailable):  # otherwise the first process to reach Redis does it
                await backend.redis.meet_servers()
            say("Starting change capture")
            config = await Capturing(admin, backend).start(options.timeout)
        finally:
            await backend.close()
    return config and _document(settings, config)


def _document(settings: Settings, config: dict[str, str]) -> dict[str, Any]:
    return {"name": settings.namespace, "config": without_secrets(config)}


async def _set_up_postgres(db: Database, settings: Settings, options: Options) -> None:
    if options.starter_schema:
        await _execute(db, await provision.starter_statements(db))
    sql = await checked_fragments(db, settings)
    await provision.check_tables(db, sql.layout)
    await check_stored_rules(db, sql)
    statements = provision.own_statements(settings, sql.user_type, sql.layout.rules)
    if settings.cdc_slot is None and (publishing := await provision.publication_statements(db, settings)):
        statements += [*publishing, gap_statement(settings.namespace)]
    await _execute(db, statements)


async def _execute(db: Database, statements: list[str]) -> None:
    """Gives way after a few seconds, so that the application's own DDL never queues behind it for long."""
    async with db.transaction() as connection:
        await connection.execute("SET LOCAL lock_timeout = '10s'")
        for statement in statements:
            await connection.execute(statement)


async def _join_foreign_topics(broker: Broker, settings: Settings) -> None:
    """Start at the end of a team's own topics: their history is not news, and no feed is cached yet."""
    names = TopicNames(settings)
    for topic in {names.posts, names.follows} - (await broker.partitions([names.posts, names.follows])).keys():
        raise UsageError(f"Kafka has no topic {topic}. Check cdc_topic_prefix against your connector's topic.prefix.")
    for lane in (lanes(settings)["posts"], lanes(settings)["follows"]):
        partitions = await broker.partitions_of(lane.topics)
        starts, ends = await broker.starts(partitions), await broker.ends(partitions)
        lasts = {each: max(starts[each], end - 2) for each, end in ends.items()}
        for record in [record async for batch in broker.read(lasts, ends) for record in batch]:
            try:
                debezium.decode(record.key, record.value)
            except BadRecord as error:
                raise FanlineError(f"{record.topic}: {error}.") from None
        if not await broker.committed(lane.group, partitions):
            await broker.commit(lane.group, ends)
