_base_ = "morcnn_lsk-s_3x_dronevehicle.py"

pretrained = "https://github.com/SwinTransformer/storage/releases/download/v1.0.0/swin_small_patch4_window7_224.pth"

model = dict(
    backbone=dict(
        _delete_=True,
        type="TwoStreamBackbone",
        visible=dict(
            type="mmdet.SwinTransformer",
            depths=[2, 2, 18, 2],
            drop_path_rate=0.2,
            convert_weights=True,
        ),
        init_cfg=dict(type="Pretrained", checkpoint=pretrained),
    ),
)
