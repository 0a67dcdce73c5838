#pragma once

namespace doubles {

// Replaces CUDA and NCCL in this process with their test doubles: the stand-in device (device.h)
// and the strict backend (strict_backend.h).
void install_stand_in();

}  // namespace doubles
