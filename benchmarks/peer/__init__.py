"""Our fast models beside YOLO26-OBB, on real data."""
