"""`fanline doctor`: everything that can go wrong without an error. It changes nothing but the heartbeat row."""

from pipeline.ops.doctor.examination import examine
from pipeline.ops.doctor.findings import Diagnosis, Finding

__all__ = ["Diagnosis", "Finding", "examine"]
