// Empties every table and the report, so that nothing of one input reaches the next.
//
// Constants: COUNTER_WORDS.

KERNEL reset(TABLE_BUFFERS WORK_IDS) {
    const u32 i = GROUP * GROUP_SIZE + ITEM;
    if (i < COUNTER_WORDS) counters[i] = 0;
    if (i < REPORT_ENCODINGS) report[i] = 0;
}
