// Sia's proof of work: BLAKE2b-256 of 80 bytes, whose fifth word is the nonce.

typedef struct {
    Range range;
    u64 header[10];
} Job;

KERNEL grind_blake2b(BUFFER(0, u32, report), VALUE(1, Job, job) WORK_IDS) {
    u64 header[10], digest[4];
    UNROLL for (u32 i = 0; i < 10; i++) header[i] = job.header[i];
    FOR_OFFSETS(offset, job.range) {
        header[4] = nonce_at(&job.range, offset);
        blake2b_256(digest, header, 10);
        judge_bytes(report, &job.range, offset, digest);
    }
}
