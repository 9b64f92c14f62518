#include <sodium.h>

#include "tier/gvisor/internal.h"
#include "util/program.h"
#include "util/text.h"

/* Of the sentry, the gofer and the driver: an idle job is charged 21 MiB. */
#define RUNTIME_BYTES (32 * MIB)
/* gVisor counts --pids. On the host, a process has a thread for each of the sentry's that ran it.
 */
#define RUNTIME_THREADS 256
#define THREADS_A_TASK 64

static int probe(struct error *error)
{
    char path[PATH_MAX];

    return program_need("runsc", path, error);
}

static bool has_own_network(const struct options *options)
{
    return options->net == NET_NONE && options->allow_net.count == 0;
}

static int prepare(const struct options *options, const char *store, struct tier_needs *needs,
                   struct error *error)
{
    uint64_t tasks = MIN(options->limits[LIMIT_PIDS], UINT32_MAX);
    char path[PATH_MAX];
    int r = program_need("runsc", path, error);

    if (r < 0)
        return r;
    if (options->leftovers == LEFTOVERS_KEEP)
        return error_set(error, -ENOTSUP,
                         "no process can outlive gVisor; give --leftovers wait or kill");
    needs->nests = true;
    needs->memory_bytes = RUNTIME_BYTES;
    needs->threads = RUNTIME_THREADS + tasks * THREADS_A_TASK;
    r = strings_add(&needs->files, path);
    if (r == 0)
        r = strings_add(&needs->weaknesses,
                        "gvisor: runsc makes mounts, so the sandbox around it has no Landlock");
    if (r == 0 && !has_own_network(options))
        r = strings_add(
            &needs->weaknesses,
            "gvisor: with --allow-net or --net host, the job's TCP and UDP are the host kernel's");
    return r < 0 ? error_memory(error) : 0;
}

static struct gvisor_terms make_terms(const struct tier_command *command)
{
    const struct identity *identity = &command->layout->identity;
    struct gvisor_terms terms;

    /* Its padding is passed on with it. */
    memset(&terms, 0, sizeof(terms));
    terms.files = command->limits[LIMIT_FILES];
    terms.file_bytes = command->limits[LIMIT_FILE_SIZE];
    terms.address_bytes = command->limits[LIMIT_ADDRESS_SPACE];
    terms.tasks = command->limits[LIMIT_PIDS];
    terms.grace_usec = command->options->grace_usec;
    terms.uid = identity_inner_uid(identity);
    terms.gid = identity_inner_gid(identity);
    terms.waits_for_leftovers = command->options->leftovers == LEFTOVERS_WAIT;
    terms.own_network = has_own_network(command->options);
    while (command->words[terms.word_count])
        terms.word_count++;
    return terms;
}

static int add_variables(char **variables, struct strings *environment)
{
    cleanup_buffer struct buffer variable = {0};
    int r = 0;

    for (; r == 0 && *variables; variables++) {
        buffer_clear(&variable);
        buffer_printf(&variable, VARIABLE_PREFIX "%s", *variables);
        r = variable.failed ? -ENOMEM : strings_add(environment, variable.data);
    }
    return r;
}

static int wrap(const struct tier_command *command, struct strings *words,
                struct strings *environment, struct error *error)
{
    struct gvisor_terms terms = make_terms(command);
    cleanup_json json_t *spec = bundle_spec(command);
    cleanup_free char *spec_text = json_dumps(spec, JSON_COMPACT);
    char channel[16], hex[2 * sizeof(terms) + 1];
    const char *self = SANDBOX_PROGRAMS "/halter";
    const char *first[] = {self,
                           GVISOR_DRIVER,
                           channel,
                           command->job_id,
                           hex,
                           spec_text,
                           command->layout->folder,
                           command->search_path};
    int r = spec_text ? add_variables(command->environment, environment) : -ENOMEM;

    text_format(channel, sizeof(channel), "%d", command->channel_fd);
    sodium_bin2hex(hex, sizeof(hex), (const unsigned char *)&terms, sizeof(terms));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(first); i++)
        r = strings_add(words, first[i]);
    for (char **word = command->words; r == 0 && *word; word++)
        r = strings_add(words, *word);
    return r < 0 ? error_memory(error) : 0;
}

const struct tier tier_gvisor = {.name = "gvisor",
                                 .memory_file = "/memfd:runsc-memory",
                                 .probe = probe,
                                 .prepare = prepare,
                                 .wrap = wrap};
