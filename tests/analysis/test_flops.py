import pytest
import torch

from dtd_yolo.analysis.flops import count_flops
from dtd_yolo.config.loading import load_config
from dtd_yolo.models.weights import build_model
from dtd_yolo.utils.resources import list_packaged_configs

# Parameters and GFLOPs at 480×640.
PAPER_TABLE_2 = {
    "yolov4-tiny": (5.8e6, 12.1),
    "a_kmeans-anchors": (5.8e6, 12.1),
    "b_three-levels": (6.1e6, 14.3),
    "c_reorg-laterals": (6.8e6, 17.1),
    "d_subpixel": (6.5e6, 16.1),
    "e_shufflenet": (0.65e6, 1.9),
    "f_reorg-stem": (0.64e6, 2.2),
    "g_shuffle-head": (0.27e6, 0.9),
    "dtd-yolov4-tiny": (0.327e6, 1.1),
}


@pytest.mark.parametrize("name", PAPER_TABLE_2)
def test_flops_command_ablation_config_matches_paper(name, dtd):
    (complexity,) = dtd("flops", name, "--shape", 480, 640, "--json").records
    assert complexity["params"] == pytest.approx(PAPER_TABLE_2[name][0], rel=0.04)
    assert complexity["gflops"] == pytest.approx(PAPER_TABLE_2[name][1], rel=0.07)


@pytest.mark.parametrize("name", sorted(list_packaged_configs().keys() - PAPER_TABLE_2.keys()))
def test_count_flops_other_config_is_counted_on_padded_frame(name):
    model_cfg = load_config(name, []).model
    complexity = count_flops(model_cfg, 33, 70)
    assert complexity["shape"] == [64, 96]
    assert complexity["params"] == sum(map(torch.numel, build_model(model_cfg).parameters()))
    assert 0.01 < complexity["gflops"] < 2


def test_count_flops_two_stage_detector_counts_min_looks():
    def count_gmacs(min_looks):
        cfg = load_config("dtd-fast", [f"model.test_cfg.min_looks={min_looks}"])
        return count_flops(cfg.model, 320, 320)["gmacs"]

    assert (count_gmacs(6) - count_gmacs(4)) / 2 == pytest.approx(0.054, abs=0.002)
