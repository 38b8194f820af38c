import re

import pytest

from pipeline.cli.replay import replay
from pipeline.config.settings import Settings
from pipeline.errors import UsageError
from pipeline.ops import replay as replaying
from pipeline.topology import STAGES
from schemas.topics import Topic


def test_topics_have_their_contract_names_with_any_connector():
    own, external = Settings(namespace="app"), Settings(namespace="app", cdc_topic_prefix="db1", cdc_slot="theirs")
    assert replaying.full_name(own, "chunks.bulk") == replaying.full_name(own, "app.chunks.bulk") == "app.chunks.bulk"
    assert replaying.full_name(external, "cdc.public.follows") == "db1.public.follows"
    for name in ("dead-letters", "standings", "cdc.public.users"):
        with pytest.raises(UsageError):
            replaying.full_name(own, name)


def test_the_help_lists_the_topics_that_stages_read():
    listed = set(re.findall(r"[\w.-]*\w", replay.help.partition("TOPIC is")[2])) & set(Topic)
    assert listed == {each for stage in STAGES.values() for each in stage.inputs if isinstance(each, Topic)}
