_base_ = __import__("morcnn").config_path("morcnn_tiny_demo")

widths = [4, 4, 4, 4]
model = {
    "backbone": {"widths": widths, "mlp_ratios": [1, 1, 1, 1], "efg": {"widths": [2, 2, 2, 2]}},
    "fusion": {"in_channels": widths},
    "neck": {"in_channels": widths, "out_channels": 4},
    "rpn_head": {"in_channels": 4, "feat_channels": 4},
    "roi_head": {
        "stream_channels": widths,
        "bbox_roi_extractor": {"out_channels": 4},
        "bbox_head": {"in_channels": 4, "fc_out_channels": 8},
    },
}
