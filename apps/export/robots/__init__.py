"""The scene in metres, with z up from the floor: a map for ROS, and a model for MuJoCo."""
