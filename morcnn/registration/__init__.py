"""Find where a rig's infrared image lies in its visible one."""
