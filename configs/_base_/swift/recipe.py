# How the swift models are trained. The files beside this one apply it to a data set.
_base_ = ["../schedules/muon_cosine.py", "../runtime.py"]

default_hooks = dict(checkpoint=dict(interval=5, save_best="auto"))

mosaic_loader = dict(batch_size=8, persistent_workers=True, collate_fn=dict(type="mosaic_collate"))
strict_scores = dict(iou_thrs=[i / 20 for i in range(10, 20)], eval_mode="area")  # AP50:95
