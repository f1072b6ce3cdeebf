"""The samplers, which cut training clips out of a video."""

import pytest
import torch
from torchcodec import samplers
from torchcodec.decoders import VideoDecoder

from pinmatrix_suite.checks.marks import feature
from pinmatrix_suite.checks.torchcodec import footage
from pinmatrix_suite.checks.torchcodec.clips import FPS, raw_video


@feature("torchcodec.samplers.regular_indices")
def test_regular_indices() -> None:
    """Sample clips at evenly spaced indices."""
    clip = raw_video()
    batch = samplers.clips_at_regular_indices(
        VideoDecoder(clip.data), num_clips=3, num_frames_per_clip=2, num_indices_between_frames=3
    )
    clip.check(batch.data, torch.tensor([[0, 3], [8, 11], [16, 19]]))


@feature("torchcodec.samplers.regular_timestamps")
def test_regular_timestamps() -> None:
    """Sample clips at evenly spaced times."""
    clip = raw_video()
    batch = samplers.clips_at_regular_timestamps(
        VideoDecoder(clip.data),
        seconds_between_clip_starts=0.5,
        num_frames_per_clip=2,
        seconds_between_frames=0.2,
        sampling_range_start=0.25,
        sampling_range_end=1.5,
    )
    clip.check(batch.data, torch.tensor([[2, 4], [7, 9], [12, 14]]))


@feature("torchcodec.samplers.random")
@pytest.mark.parametrize(
    ("sampler", "start", "end"),
    [("clips_at_random_indices", 5, 15), ("clips_at_random_timestamps", 0.5, 1.5)],
)
def test_random(sampler: str, start: float, end: float) -> None:
    """Sample clips at random indices or times within a range, the same ones for the same seed."""
    clip, draws = raw_video(), []
    for _ in range(2):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            batch = getattr(samplers, sampler)(
                VideoDecoder(clip.data),
                num_clips=12,
                num_frames_per_clip=2,
                sampling_range_start=start,
                sampling_range_end=end,
            )
        firsts = (batch.pts_seconds[:, :1] * FPS).round().long()
        clip.check(batch.data, firsts + torch.arange(2))
        draws.append(firsts.flatten().tolist())
    assert draws[0] == draws[1]
    assert set(draws[0]) <= set(range(5, 15))
    assert len(set(draws[0])) > 2


@feature("torchcodec.samplers.policy")
@pytest.mark.parametrize(
    ("policy", "indices"), [("repeat_last", [18, 19, 19, 19]), ("wrap", [18, 19, 18, 19])]
)
def test_policy(policy: str, indices: list[int]) -> None:
    """Fill a clip that runs past the end, by repeating its last frame or by wrapping."""
    clip = raw_video()
    batch = samplers.clips_at_regular_indices(
        VideoDecoder(clip.data),
        num_frames_per_clip=4,
        sampling_range_start=18,
        sampling_range_end=19,
        policy=policy,
    )
    clip.check(batch.data[0], indices)


@feature("torchcodec.samplers.late_timestamps")
def test_late_timestamps() -> None:
    """Sample the right frames an hour into a stream, where float32 is too coarse for a time."""
    clip = footage.video(height=48, width=64, ticks=tuple(range(36000, 36020)))
    batch = samplers.clips_at_regular_timestamps(
        VideoDecoder(clip.data),
        seconds_between_clip_starts=0.2,
        # Just inside each frame, so that the rounding of a float64 cannot matter.
        sampling_range_start=3600.00001,
        sampling_range_end=3601.9,
    )
    clip.check(batch.data[:, 0], slice(0, 20, 2))
