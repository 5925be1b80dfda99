# The demo's model on DOTA's tiles: a quick check of real data, with no pretrained weights.
_base_ = "moon_tiny_demo.py"

classes = _base_.dota_classes
proposals = dict(nms_pre=2000, max_per_img=1500)
model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[5])),
    roi_head=dict(
        roi_learner=dict(num_classes=15),
        bbox_head=dict(num_classes=15, classes=classes, subspaces=_base_.dota_subspaces),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=512)), rpn_proposal=proposals, rcnn=dict(sampler=dict(num=256))
    ),
    test_cfg=dict(rpn=proposals),
)
train_dataloader = dict(batch_size=2, dataset=dict(classes=classes))
test_dataloader = dict(batch_size=1, dataset=dict(classes=classes, split="val"))
_base_.train_dataloader.dataset.pipeline[2].scale = (1024, 1024)
_base_.test_dataloader.dataset.pipeline[1].scale = (1024, 1024)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
auto_scale_lr = dict(base_batch_size=2)
