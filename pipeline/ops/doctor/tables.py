"""Checks of the application's tables: access to them, the rules over them, their identity and their indexes."""

from pipeline.errors import FanlineError
from pipeline.ops.doctor.findings import INIT, Finding, ok, or_else, problem, warning
from pipeline.settings import Settings
from pipeline.stores.postgres import indexes, provision, refusals
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.layout import Layout
from pipeline.stores.postgres.ledger import Ledger
from pipeline.stores.postgres.rule_checks import check_rules
from pipeline.stores.postgres.server import (
    GUARDS_GENERATED,
    Server,
    describe_server,
    hides_rows,
    may_replicate,
    missing_reads,
    missing_writes,
)


async def check_access(db: Database, server: Server, layout: Layout, settings: Settings) -> list[Finding]:
    role, found = server.role, []
    grants = await missing_writes(db, role, settings.namespace)
    for relation, columns in layout.columns_read():
        grants += await missing_reads(db, role, relation, columns)
        if await hides_rows(db, relation):
            detail = f"{relation.sql} hides rows from {role}, which would make feeds wrong"
            found.append(problem("row security", detail, f"ALTER ROLE {quote(role)} BYPASSRLS"))
    if grants:
        found.append(problem("privileges", f"{role} lacks grants", *dict.fromkeys(grants)))
    if settings.cdc_slot is None and (settings.postgres_connector_url or settings.postgres_admin_url):
        found += await _check_connector_role(db, settings)
    return or_else(found, "privileges", f"{role} reads every mapped column and every row")


async def _check_connector_role(db: Database, settings: Settings) -> list[Finding]:
    role = provision.role_in(provision.connector_url(settings))
    if role is None:
        return []
    if not await may_replicate(db, role):
        return [problem("privileges", f"{role} may not read a slot", f"ALTER ROLE {quote(role)} REPLICATION")]
    grants = await missing_writes(db, role, settings.namespace, ["heartbeat"])
    return [problem("privileges", f"{role} cannot write the heartbeat", *grants)] if grants else []


async def check_mapping(db: Database, layout: Layout, settings: Settings) -> list[Finding]:
    await check_rules(db, Fragments(layout, settings.namespace))
    try:
        await Ledger(db, settings.namespace, layout.rules).state()
    except FanlineError as error:
        return [problem("mapping", str(error), INIT)]
    return [ok("mapping", "fits the tables, and is the one that init adopted")]


async def check_identity(db: Database, layout: Layout) -> list[Finding]:
    await refusals.check_tables(db, layout)
    guarded, found = (await describe_server(db)).version >= GUARDS_GENERATED, []
    for relation, watched, cost in (
        (layout.posts, layout.watched_post_columns, "some edits fan out again, and some deleted posts stay cached"),
        (layout.follows, layout.watched_follow_columns, "some unfollows leave entries cached, and are not announced"),
    ):
        if relation.identity >= {name for name in watched if not relation.columns[name].generated}:
            continue
        detail = f"{relation.sql} does not send old rows. Feeds are exact, but {cost}. "
        if guarded and any(column.generated for column in relation.columns.values()):
            found.append(warning("replica identity", f"{detail}With its generated columns, FULL may fail its updates"))
        else:
            detail += "FULL ends that, for a brief exclusive lock and more WAL on every update"
            each = " -- and each partition" if relation.kind == "p" else ""
            found.append(warning("replica identity", detail, f"ALTER TABLE {relation.sql} REPLICA IDENTITY FULL{each}"))
    return or_else(found, "replica identity", "changes carry the old row")


async def check_indexes(db: Database, layout: Layout) -> list[Finding]:
    needs, found = indexes.needs(layout), []
    for need in needs:
        if need.relation.kind in "vf":
            found.append(warning("index", f"{need.name}: not checked, since {need.relation.sql} is not a table"))
        elif await indexes.serving_index(db, need) is None:
            who = "reads or fan-out" if need.vital else "feed-update events"
            found.append(
                (problem if need.vital else warning)("index", f"none for {need.name}: {who} will scan", need.statement)
            )
    return or_else(found, "index", f"all {len(needs)} look-ups have one")
