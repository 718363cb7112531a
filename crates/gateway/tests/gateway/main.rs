mod forwarding;
mod rig;
mod steering;
