"""The promises of the README, on this repository's own groups."""

import pytest

pytestmark = pytest.mark.pins


def test_requiring_output_dtype_names_the_pin_that_lacks_it(real):
    real.setting('require = ["torchcodec.decoder.output_dtype"]')
    ran = real.run("--feature", "torchcodec.decoder.*")
    assert (ran.code, ran.findings()) == (
        1,
        {("required", "cu128", "torchcodec.decoder.output_dtype")},
    )
    assert "unsupported on cu128 (torchcodec 0.10.0)" in ran.text
    assert ran.verdicts("cu128")["torchcodec.decoder.transforms"] == "supported"
    assert ran.leg("cu130")["environment"]["ffmpeg"]["source"] == "av"


def test_with_no_gpu_asking_for_cuda_exits_3_and_supports_nothing(real):
    ran = real.run("--hardware", "cuda", "--on", "local", env={"CUDA_VISIBLE_DEVICES": ""})
    assert ran.code == 3
    assert [leg["group"] for leg in ran.result["legs"]] == ["cu128", "cu130", "ort-gpu"]
    assert set(ran.verdicts("ort-gpu", "cuda").values()) == {"not-run"}
