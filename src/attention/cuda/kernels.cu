#include "instructions.cuh"
#include "kernels.cuh"
