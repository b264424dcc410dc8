// Moves memory as fast as the device can: the yardstick of the profile.

KERNEL copy(BUFFER(0, const u64x2, from), BUFFER(1, u64x2, to) WORK_IDS) {
    to[GROUP * GROUP_SIZE + ITEM] = from[GROUP * GROUP_SIZE + ITEM];
}
