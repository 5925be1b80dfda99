_base_ = "morcnn_lsk-s_3x_dronevehicle.py"

pretrained = "https://github.com/MzeroMiko/VMamba/releases/download/%23v2cls/vssm_small_0229_ckpt_epoch_222.pth"

model = dict(
    backbone=dict(
        _delete_=True,
        type="TwoStreamBackbone",
        visible=dict(type="VMambaBackbone"),
        init_cfg=dict(type="Pretrained", checkpoint=pretrained),
    ),
)
