_base_ = __import__("morcnn").config_path("moon_tiny_demo")

widths = [4, 4, 4, 4]
model = {
    "backbone": {"widths": widths, "mlp_ratios": [1, 1, 1, 1]},
    "neck": {"in_channels": widths, "out_channels": 4},
    "branches": {"channels": 4, "width": 2},
    "rpn_head": {"in_channels": 4, "feat_channels": 4},
    "roi_head": {
        "bbox_roi_extractor": {"out_channels": 4},
        "pooling": {"in_channels": 4, "out_channels": 2},
        "roi_learner": {"fc_out_channels": 8},
        "bbox_head": {"fc_out_channels": 8},
    },
}
