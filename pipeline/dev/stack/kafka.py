"""One Kafka broker that is its own KRaft controller."""

import shutil
import socket
import struct

from pipeline.dev.stack.jvm import JvmService
from pipeline.dev.stack.plan import HOST
from pipeline.dev.stack.service import PROBE_SECONDS

# Length, then Metadata (3) version 4, a correlation id, no client id, no topics, no topic creation.
_METADATA_REQUEST = struct.pack(">ihhihi?", 15, 3, 4, 1, -1, 0, False)
# Length, correlation id, throttle time, number of brokers.
_METADATA_RESPONSE = struct.Struct(">iiii")


class Kafka(JvmService):
    def launch(self) -> None:
        if not (self.folder / "data").exists():
            self._format()
        self.detach(self.java("kafka.Kafka", self.write_properties(self._settings("data"))))

    def is_ready(self) -> bool:
        """Send a raw metadata request. A client library would log every refused connection as an error."""
        try:
            with socket.create_connection((HOST, self.ports[0]), PROBE_SECONDS) as connection:
                connection.sendall(_METADATA_REQUEST)
                with connection.makefile("rb") as answer:
                    *_, brokers = _METADATA_RESPONSE.unpack(answer.read(_METADATA_RESPONSE.size))
        except (OSError, struct.error):
            return False
        return bool(brokers)

    def _format(self) -> None:
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        properties = self.write_properties(self._settings(draft.name))
        cluster_id = f"{self.plan.id[:21]}A"  # 16 bytes in base64
        options = [*self._format_options(), "--cluster-id", cluster_id, "--config", str(properties)]
        self.java("kafka.tools.StorageTool", "format", *options).run(self.log, "format Kafka's storage")
        draft.rename(self.folder / "data")

    def _format_options(self) -> list[str]:
        return ["--standalone"]

    def _settings(self, data_folder: str) -> dict[str, object]:
        broker, controller = (f"{HOST}:{port}" for port in self.ports)
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": data_folder,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }
