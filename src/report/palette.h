// Colour ramps, as evenly spaced 0xRRGGBB stops. Lightness carries the value in each, so they read the same
// to colour-blind eyes and in grey print.
#pragma once

#include <array>
#include <cstdint>

namespace attn_run {

using Ramp = std::array<uint32_t, 9>;

inline constexpr Ramp ramp_on_light{0xEEF3FA, 0xB5DDEB, 0x7FC2E0, 0x54A2D6, 0x3E80CA,
                                    0x3A5DB6, 0x383E98, 0x2C256F, 0x1A1145};
inline constexpr Ramp ramp_on_dark{0x222A45, 0x2F3C7E, 0x315EA8, 0x2F80B9, 0x36A0BF,
                                   0x50BEBE, 0x84D8BA, 0xC2ECC0, 0xFAFBDA};
inline constexpr Ramp diverging_ramp{0x7A3106, 0xB95C14, 0xE59543, 0xF6CD9C, 0xF3F3F3,
                                     0xAFD3EA, 0x62A3D6, 0x356DB9, 0x233A80};

}  // namespace attn_run
