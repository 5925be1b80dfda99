# Table 2: RoI Transformer + GHM.
_base_ = "roi-trans_r50_1x_dota.py"

loss = dict(type="SigmoidRoILoss", loss=dict(type="mmdet.GHMC", bins=30, momentum=0.75))
model = dict(roi_head=dict(roi_learner=dict(loss_cls=loss), bbox_head=dict(loss_cls=loss)))
