# What every data set's loaders and evaluators have in common.
# Scoring is in the image's own pixels, so each test pipeline loads its labels after the resize.
train_dataloader = dict(
    batch_size=2, sampler=dict(type="DefaultSampler", shuffle=True), dataset=dict(split="train")
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="val", test_mode=True),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="test", test_mode=True),
)
val_evaluator = dict(type="RotatedAPMetric", iou_thrs=0.5, eval_mode="11points")
test_evaluator = val_evaluator
