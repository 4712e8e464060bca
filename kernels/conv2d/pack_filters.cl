// Rewrites the weights as [group][panel][step][width] floats, so that a kernel reads neighbouring
// filters side by side. A step is tap * tap_pitch + channel * channel_pitch. Filters and channels
// past a group's are zeros. A work-item takes four filters and `run` channels.
#include "conv2d/filter_quad.cl"

__kernel void pack_filters(PACK_PARAMS, const int tap_pitch, const int channel_pitch) {
    Quad quad;
    if (!OPEN_QUAD(&quad, taps)) return;
    for (int channel = quad.first; channel < quad.end; channel++) {
        for (int tap = 0; tap < taps; tap++) {
            const int step = tap * tap_pitch + channel * channel_pitch;
            quad.to[step * (width / 4)] = read_quad(&quad, channel, tap);
        }
    }
}
