import pytest

from foil_edge_firmware_sim.board import read_board


def test_one_core_of_the_zero_2_takes_the_published_time_for_mobilenet():
    # 569 MMAC in 226.1 ms: RaspberryPiZero2W.md in nnn112358/ncnn_benchmark_test.
    assert 569 / read_board("zero2").core_gmac_per_s == pytest.approx(226.1, rel=0.02)
