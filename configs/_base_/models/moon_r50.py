_base_ = "roi-trans_r50.py"

dota_classes = [
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle"),
    *("large-vehicle", "ship", "tennis-court", "basketball-court", "storage-tank"),
    *("soccer-ball-field", "roundabout", "harbor", "swimming-pool", "helicopter"),
]
proposals = dict(nms_pre=6000, nms_pre_total=6000, max_per_img=800)

model = dict(
    neck=dict(type="ContextFPN"),
    branches=dict(type="DecoupledBranches", channels=256, width=64),
    roi_head=dict(
        pooling=dict(
            type="PositionSensitivePooling", in_channels=256, out_channels=10, output_size=7
        ),
        bbox_head=dict(
            decoupled=True,
            classes=dota_classes,
            subspaces="auto",  # Eq. 5 for these classes; for others, from the training labels
            loss_subspace=dict(type="SubspaceLoss"),
            subspace_regression=dict(type="SelfExpressiveLayer"),
        ),
    ),
    train_cfg=dict(rpn_proposal=proposals),
    test_cfg=dict(rpn=proposals),
)
