# MOON's subspace loss and regression on MO R-CNN: 86% of DroneVehicle's objects are cars.
_base_ = "morcnn_lsk-s_3x_dronevehicle.py"

custom_imports = dict(imports=["moon"])
model = dict(
    roi_head=dict(
        bbox_head=dict(
            type="SubspaceBBoxHead",
            classes=["car", "truck", "bus", "van", "freight-car"],
            # By size and shape, not computed: `morcnn subspaces` computes groups from the labels.
            subspaces=[["car", "van"], ["truck", "freight-car"], ["bus"]],
            loss_subspace=dict(type="SubspaceLoss"),
            subspace_regression=dict(type="SelfExpressiveLayer"),
        )
    )
)
