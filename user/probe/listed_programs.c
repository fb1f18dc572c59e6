#include "probe/listed_programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "base/proc/command_words.h"
#include "base/table.h"

static uint64_t hash_name(const char *name, size_t length)
{
    uint64_t hash = PROGRAM_HASH_START;

    for (size_t count = 0; count < length && count < PROGRAM_HASHED_BYTES; count++)
        hash = program_hash_add(hash, (uint8_t)name[length - 1 - count]);
    return hash;
}

uint32_t listed_programs_id(const char *name)
{
    return program_id(hash_name(name, strlen(name)));
}

int listed_programs_put(const struct probe *probe, uint32_t session_serial, const char *name,
                        const struct budget_limits *limits, uint64_t disk_max)
{
    struct program_key key = {.name = hash_name(name, strlen(name)), .serial = session_serial};
    int r = disk_max ? bpf_map_update_elem(probe->disk_programs_fd, &key, &disk_max, BPF_ANY)
                     : bpf_map_delete_elem(probe->disk_programs_fd, &key);

    if (r < 0 && r != -ENOENT)
        return r;
    return bpf_map_update_elem(probe->programs_fd, &key, &(struct listed_program){.limits = *limits},
                               BPF_ANY);
}

int listed_programs_put_interpreters(const struct probe *probe, uint32_t session_serial)
{
    const char *word = PROGRAM_SHELLS PROGRAM_INTERPRETERS;
    int r = 0;

    for (size_t length; r == 0 && (length = strcspn(word += strspn(word, " "), " ")); word += length) {
        struct program_key key = {.name = program_interpreter(hash_name(word, length)),
                                  .serial = session_serial};

        r = bpf_map_update_elem(probe->programs_fd, &key, &(struct listed_program){.is_interpreter = true},
                                BPF_ANY);
    }
    return r;
}

void listed_programs_keep_only(const struct probe *probe, uint32_t session_serial, const char *const *kept,
                               size_t count)
{
    CLEANUP(buffer_release) struct buffer unwanted = {0};
    struct table wanted = {0};
    struct listed_program program;
    struct program_key key;

    for (size_t i = 0; i < count; i++) {
        uint64_t name = hash_name(kept[i], strlen(kept[i]));

        table_put(&wanted, &name, sizeof(name), &wanted);
    }
    /* The keys are collected first, because a walk starts over when the key that it stands on is removed. */
    for (const void *last = NULL; bpf_map_get_next_key(probe->programs_fd, last, &key) == 0; last = &key) {
        if (key.serial == session_serial && !table_get(&wanted, &key.name, sizeof(key.name)) &&
            !(count && bpf_map_lookup_elem(probe->programs_fd, &key, &program) == 0 &&
              program.is_interpreter))
            buffer_add(&unwanted, &key, sizeof(key));
    }
    for (size_t at = 0; at < unwanted.length; at += sizeof(key)) {
        (void)bpf_map_delete_elem(probe->programs_fd, unwanted.data + at);
        (void)bpf_map_delete_elem(probe->disk_programs_fd, unwanted.data + at);
    }
    table_release(&wanted, NULL);
}

void listed_programs_forget_job(const struct probe *probe, uint32_t first_serial, uint32_t program)
{
    (void)bpf_map_delete_elem(probe->program_jobs_fd, &(struct program_job_key){first_serial, program});
}
