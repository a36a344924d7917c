#include "instructions.h"
// The very source that nvcc compiles.
#include "attention/cuda/kernels.cuh"
