"""An HTTP endpoint that serves recorded replies with set delays, limits and faults."""

from twoclocks.replay.fixed import FIXED_PATH, FIXED_ROUTES, fixed_headers
from twoclocks.replay.recording import Recorded, read_recording
from twoclocks.replay.server import Replay
from twoclocks.replay.thread import serving

__all__ = ["FIXED_PATH", "FIXED_ROUTES", "Recorded", "Replay", "fixed_headers", "read_recording", "serving"]
