"""One step's gradient, for SFT and GRPO alike: in passes that fit, and a shared prefix once."""
