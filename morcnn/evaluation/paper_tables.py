"""The papers' tables: each row's config, and the mAP50 that the paper prints for it.

None of these figures is ours. The ``plus`` rows are in no paper.
"""

from typing import NamedTuple


class Table(NamedTuple):
    title: str
    rows: dict[str, float | None]


_MORCNN, _MOON = "morcnn_lsk-s_3x_dronevehicle", "moon_r50_1x_dota"
_ROI_TRANSFORMER = "roi-trans_r50_1x_dota"


def _one_sensor(data: str, *figures: float) -> dict[str, float | None]:
    names = [
        f"oriented-rcnn_{backbone}_1x_{data}-{modality}"
        for modality in ("visible", "infrared")
        for backbone in ("r50", "lsk-s")
    ]
    return dict(zip(names, figures, strict=True))


TABLES = {
    "morcnn-1": Table(
        "MO R-CNN, Table I: DroneVehicle",
        {
            **_one_sensor("dronevehicle", 65.23, 71.46, 67.03, 73.62),
            f"{_MORCNN}-visible": 78.36,
            _MORCNN: 78.03,
            f"{_MORCNN}-cmlf": 76.84,
        },
    ),
    "morcnn-2": Table(
        "MO R-CNN, Table II: Swin-S and VMamba-S streams on DroneVehicle",
        {
            "concat_swin-s_3x_dronevehicle": 75.97,
            "morcnn_swin-s_3x_dronevehicle": 76.09,
            "concat_swin-s_3x_dronevehicle-cmlf": 74.99,
            "morcnn_swin-s_3x_dronevehicle-cmlf": 75.10,
            "concat_vmamba-s_3x_dronevehicle": 76.23,
            "morcnn_vmamba-s_3x_dronevehicle": 77.62,
            "concat_vmamba-s_3x_dronevehicle-cmlf": 75.71,
            "morcnn_vmamba-s_3x_dronevehicle-cmlf": 76.88,
        },
    ),
    "morcnn-3": Table(
        "MO R-CNN, Table III: VEDAI, ten folds",
        {
            **_one_sensor("vedai", 68.5, 75.6, 63.2, 70.2),
            "morcnn_lsk-s_1x_vedai": 87.9,
            "morcnn_lsk-s_3x_vedai": 94.2,
        },
    ),
    "morcnn-4": Table(
        "MO R-CNN, Table IV: OGSOD",
        {
            "oriented-rcnn_r50_3x_ogsod-visible": 75.76,
            "oriented-rcnn_r50_3x_ogsod-infrared": 38.44,
            "concat_r50_3x_ogsod": 78.78,
            "morcnn_lsk-s_3x_ogsod": 83.57,
        },
    ),
    "morcnn-5": Table(
        "MO R-CNN, Table V: ablations on DroneVehicle",
        {
            "oriented-rcnn_r50_1x_dronevehicle-infrared": 67.0,
            "hds-lsk_3x_dronevehicle": 75.49,
            "hds-lsk-rfa_3x_dronevehicle": 76.89,
            "hds-lsk-smff_3x_dronevehicle": 76.60,
            "hds-lsk-rfa-smff_3x_dronevehicle": 77.17,
            "sms-1_3x_dronevehicle": 77.25,
            "sms-0p5_3x_dronevehicle": 77.24,
            "sms-0p25_3x_dronevehicle": 77.33,
            "sms-0p125_3x_dronevehicle": 77.47,
            _MORCNN: 78.03,
        },
    ),
    "morcnn-6": Table("MO R-CNN, Table VI: size and mAP on DroneVehicle", {_MORCNN: 78.03}),
    "morcnn-plus": Table(
        "MO R-CNN's plus recipe on DroneVehicle",
        {
            _MORCNN: 78.03,
            "morcnn-plus_lsk-s_3x_dronevehicle": None,
            f"{_MORCNN}-cmlf": 76.84,
            "morcnn-plus_lsk-s_3x_dronevehicle-cmlf": None,
        },
    ),
    "moon-1": Table("MOON, Table 1: DOTA", {_ROI_TRANSFORMER: 73.8, _MOON: 77.0}),
    "moon-1-ms": Table("MOON, Table 1: DOTA at three scales", {f"{_MOON}-ms-rr": 79.8}),
    "moon-2": Table(
        "MOON, Table 2: long-tail losses on DOTA",
        {
            _ROI_TRANSFORMER: 73.8,
            "roi-trans-focal_r50_1x_dota": 75.2,
            "roi-trans-ghm_r50_1x_dota": 75.8,
            _MOON: 77.0,
        },
    ),
    "moon-3": Table(
        "MOON, Table 3: its two parts",
        {
            _ROI_TRANSFORMER: 72.9,
            "m-net_r50_1x_dota": 74.1,
            "s-loss_r50_1x_dota": 74.7,
            _MOON: 75.2,
        },
    ),
    "moon-4": Table(
        "MOON, Table 4: the multi-branch network's parts",
        {
            _ROI_TRANSFORMER: 72.9,
            "decouple_r50_1x_dota": 73.8,
            "crisscross_r50_1x_dota": 73.3,
            "m-net_r50_1x_dota": 74.1,
        },
    ),
    "moon-5": Table(
        "MOON, Table 5: the subspace loss's parts",
        {
            _ROI_TRANSFORMER: 72.9,
            "sc_r50_1x_dota": 73.9,
            "sr_r50_1x_dota": 73.8,
            "s-loss_r50_1x_dota": 74.7,
        },
    ),
    "moon-6": Table("MOON, Table 6: HRSC2016", {"moon_r50_3x_hrsc": 84.9}),
    "moon-plus": Table("MOON's plus recipe on DOTA", {_MOON: 77.0, "moon-plus_r50_1x_dota": None}),
}
