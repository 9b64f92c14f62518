#include "tracer/kernel_btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"

#define TRACEPOINT_SECTION "tp_btf/"
#define TRACEPOINT_TYPE "btf_trace_"
#define cleanup_btf CLEANUP(btf_drop)

struct excerpt {
    const struct btf *whole;
    struct btf *part;
    uint32_t *new_ids; /* by id in the whole; 0 until the type is copied */
    const char **names;
    size_t name_count;
};

static void btf_drop(struct btf **btf)
{
    btf__free(*btf);
}

/* From Linux 6.16 the file can be mapped, which spares a system call for each of its pages. */
static struct btf *read_whole(void)
{
    cleanup_close int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
    struct stat status = {0};
    void *data = fd >= 0 && fstat(fd, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;

    if (data == MAP_FAILED)
        return btf__load_vmlinux_btf();

    struct btf *whole = btf__new(data, (uint32_t)status.st_size);

    munmap(data, (size_t)status.st_size);
    return whole;
}

static int save(const struct btf *btf)
{
    uint32_t size = 0;
    const void *data = btf ? btf__raw_data(btf, &size) : NULL;

    return data ? fd_from_buffer(&(struct buffer){(char *)data, size}) : -ENOMEM;
}

int kernel_btf_open_empty(void)
{
    cleanup_btf struct btf *empty = btf__new_empty();

    return save(empty);
}

/* The `index`th place where a type names one that it is made of, or NULL. */
static uint32_t *ingredient(const struct btf_type *type, unsigned index)
{
    if (btf_is_composite(type))
        return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
    if (btf_is_array(type) && index < 2)
        return index == 0 ? &btf_array(type)->type : &btf_array(type)->index_type;
    return index == 0 && (btf_is_typedef(type) || btf_is_mod(type)) ? (uint32_t *)&type->type
                                                                    : NULL;
}

/* Returns the type's new id. To CO-RE all pointers are alike, so they are copied as `void *`. */
/* NOLINTNEXTLINE(misc-no-recursion): no type contains itself */
static int copy_type(struct excerpt *excerpt, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(excerpt->whole, id);

    if (id == 0 || excerpt->new_ids[id])
        return (int)excerpt->new_ids[id];

    int copy = btf_is_ptr(type) ? btf__add_ptr(excerpt->part, 0)
                                : btf__add_type(excerpt->part, excerpt->whole, type);

    for (unsigned i = 0; copy > 0 && ingredient(type, i); i++) {
        int inner = copy_type(excerpt, *ingredient(type, i));

        if (inner < 0)
            return inner;
        *ingredient(btf__type_by_id(excerpt->part, (uint32_t)copy), i) = (uint32_t)inner;
    }
    if (copy > 0)
        excerpt->new_ids[id] = (uint32_t)copy;
    return copy;
}

static bool can_be_relocated(const struct btf_type *type)
{
    return type->name_off && (btf_is_composite(type) || btf_is_typedef(type));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A variant such as file___union needs no entry, since the object has `file` too. */
static int list_names(struct excerpt *excerpt, const struct btf *own)
{
    excerpt->names = calloc(btf__type_cnt(own), sizeof(*excerpt->names));
    if (!excerpt->names)
        return -ENOMEM;
    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);

        if (can_be_relocated(type))
            excerpt->names[excerpt->name_count++] = btf__name_by_offset(own, type->name_off);
    }
    qsort(excerpt->names, excerpt->name_count, sizeof(*excerpt->names), compare_names);
    return 0;
}

static const char *tracepoint_of(const struct bpf_program *program)
{
    return text_after(bpf_program__section_name(program), TRACEPOINT_SECTION);
}

static int list_tracepoints(struct kernel_btf *part, const struct bpf_object *object)
{
    for (struct bpf_program *p = NULL; (p = bpf_object__next_program(object, p));) {
        if (part->tracepoint_count == KERNEL_TRACEPOINTS_MAX)
            return -E2BIG;
        if (tracepoint_of(p))
            text_format(part->tracepoints[part->tracepoint_count++].name,
                        sizeof(part->tracepoints[0].name), "%s", tracepoint_of(p));
    }
    return 0;
}

static int search(struct excerpt *excerpt, struct kernel_btf *part)
{
    uint32_t count = btf__type_cnt(excerpt->whole);
    int r = 0;

    for (uint32_t id = 1; r >= 0 && id < count; id++) {
        const struct btf_type *type = btf__type_by_id(excerpt->whole, id);

        if (!can_be_relocated(type))
            continue;

        const char *name = btf__name_by_offset(excerpt->whole, type->name_off);
        const char *tracepoint = btf_is_typedef(type) ? text_after(name, TRACEPOINT_TYPE) : NULL;

        for (size_t i = 0; tracepoint && i < part->tracepoint_count; i++)
            if (text_equal(part->tracepoints[i].name, tracepoint))
                part->tracepoints[i].type_id = id;
        if (bsearch(&name, excerpt->names, excerpt->name_count, sizeof(name), compare_names))
            r = copy_type(excerpt, id);
    }
    return MIN(r, 0);
}

int kernel_btf_extract(struct kernel_btf *part, const struct bpf_object *object)
{
    cleanup_btf struct btf *whole = read_whole();

    *part = (struct kernel_btf){.types_fd = -1};
    if (!whole)
        return negative_errno();

    cleanup_btf struct btf *types = btf__new_empty();
    cleanup_free uint32_t *new_ids = calloc(btf__type_cnt(whole), sizeof(*new_ids));
    struct excerpt excerpt = {whole, types, new_ids};
    int r = types && new_ids ? list_names(&excerpt, bpf_object__btf(object)) : -ENOMEM;

    if (r == 0)
        r = list_tracepoints(part, object);
    if (r == 0)
        r = search(&excerpt, part);
    free(excerpt.names);
    if (r == 0)
        r = part->types_fd = save(types);
    return MIN(r, 0);
}

/* libbpf reads the kernel's BTF for any tracing program that has no other program for its target.
 */
int kernel_btf_adopt(struct bpf_program *program)
{
    return tracepoint_of(program) ? bpf_program__set_attach_target(program, INT_MAX, NULL) : 0;
}

static int set_real_target(struct bpf_program *program, struct bpf_prog_load_opts *options,
                           long cookie)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const struct kernel_btf *part = (const struct kernel_btf *)cookie;

    options->attach_prog_fd = 0;
    for (size_t i = 0; i < part->tracepoint_count; i++)
        if (text_equal(part->tracepoints[i].name, tracepoint_of(program)))
            options->attach_btf_id = part->tracepoints[i].type_id;
    return options->attach_btf_id ? 0 : -ESRCH;
}

int kernel_btf_register(const struct kernel_btf *part)
{
    struct libbpf_prog_handler_opts options = {
        .sz = sizeof(options), .cookie = (long)part, .prog_prepare_load_fn = set_real_target};

    return libbpf_register_prog_handler(TRACEPOINT_SECTION, BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP,
                                        &options);
}
