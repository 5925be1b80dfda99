_base_ = __import__("morcnn").config_path("morcnn_tiny_demo")

stream = {"type": "mmdet.ResNet", "depth": 18, "base_channels": 2, "zero_init_residual": False}
model = {
    "backbone": {
        "_delete_": True,
        "type": "TwoStreamBackbone",
        "visible": stream,
        "efg": {"widths": [2, 2, 2, 2]},
    },
    "fusion": {"_delete_": True, "type": "ConcatFusion"},
    "neck": {"out_channels": 4},
    "rpn_head": {"in_channels": 4, "feat_channels": 4},
    "roi_head": {
        "bbox_roi_extractor": {"out_channels": 4},
        "bbox_head": {"in_channels": 4, "fc_out_channels": 8},
    },
}
optim_wrapper = {"optimizer": {"lr": 0.5}}  # so that the guidance counts after two steps
