# Table 2: RoI Transformer + focal loss.
_base_ = "roi-trans_r50_1x_dota.py"

loss = dict(type="SigmoidRoILoss", loss=dict(type="mmdet.FocalLoss", gamma=2.0, alpha=0.25))
model = dict(roi_head=dict(roi_learner=dict(loss_cls=loss), bbox_head=dict(loss_cls=loss)))
