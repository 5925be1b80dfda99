# Tables 3 and 5: RoI Transformer + subspace-aware classification and regression.
_base_ = "../moon_r50_1x_dota.py"

proposals = dict(nms_pre=2000, nms_pre_total=None, max_per_img=2000)
model = dict(
    neck=dict(type="mmdet.FPN"),
    branches=None,
    roi_head=dict(pooling=None, bbox_head=dict(decoupled=False)),
    train_cfg=dict(rpn_proposal=proposals),
    test_cfg=dict(rpn=proposals),
)
