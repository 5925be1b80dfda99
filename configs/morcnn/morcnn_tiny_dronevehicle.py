# The demo's model at full resolution: a quick check of real data, with no pretrained weights.
_base_ = "morcnn_tiny_demo.py"

proposals = dict(nms_pre=1000, max_per_img=500)
model = dict(
    train_cfg=dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=proposals),
)
train_dataloader = dict(batch_size=2, dataset=dict(label_set="infrared"))
test_dataloader = dict(dataset=dict(label_set="infrared"))
_base_.train_dataloader.dataset.pipeline[2].scale = (640, 512)
_base_.test_dataloader.dataset.pipeline[1].scale = (640, 512)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
auto_scale_lr = dict(base_batch_size=2)
