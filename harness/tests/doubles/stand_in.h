#pragma once

namespace doubles {

// Makes the stand-in device and the strict backend take the place of CUDA and NCCL.
void install_stand_in();

}  // namespace doubles
