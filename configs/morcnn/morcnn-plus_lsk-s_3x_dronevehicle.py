# The paper's recipe, with the additions that docs/ablations.md lists.
_base_ = "morcnn_lsk-s_3x_dronevehicle.py"

custom_imports = dict(imports=["moon"])
model = dict(
    modality_dropout=(0.28, 0.32),
    roi_head=dict(
        visible_weight=0.5,
        infrared_weight=0.5,
        bbox_head=dict(
            type="SubspaceBBoxHead",
            classes=["car", "truck", "bus", "van", "freight-car"],
            # By size and shape. For other classes, see `morcnn subspaces`.
            subspaces=[["car", "van"], ["truck", "freight-car"], ["bus"]],
            loss_subspace=dict(type="SubspaceLoss"),
        ),
    ),
)
train_dataloader = dict(sampler=dict(_delete_=True, type="ClassBalancedSampler"))
