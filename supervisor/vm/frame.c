#include "vm/frame.h"

#include <string.h>

#include "util/file.h"

static bool is_valid(const struct frame_header *header)
{
    return header->type < FRAME_TYPE_COUNT && header->stream <= STDERR_FILENO &&
           header->length <= FRAME_MAX_BYTES;
}

ssize_t frame_parse(const char *bytes, size_t length, struct frame *frame)
{
    struct frame_header header;

    if (length < sizeof(header))
        return 0;
    memcpy(&header, bytes, sizeof(header));
    if (!is_valid(&header))
        return -EBADMSG;
    *frame = (struct frame){header.type, header.stream, bytes + sizeof(header), header.length};
    return length - sizeof(header) < header.length ? 0 : (ssize_t)(sizeof(header) + header.length);
}

void frame_add(struct buffer *out, const struct frame *frame)
{
    struct frame_header header = {(uint16_t)frame->type, (uint16_t)frame->stream,
                                  (uint32_t)frame->length};

    buffer_add(out, &header, sizeof(header));
    if (frame->length > 0)
        buffer_add(out, frame->data, frame->length);
}

static int read_exactly(int fd, char *data, size_t length)
{
    while (length > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, data, length));

        if (got <= 0)
            return got < 0 && errno != ECONNRESET ? negative_errno() : -ENODATA;
        data += got;
        length -= (size_t)got;
    }
    return 0;
}

int frame_read(int fd, struct buffer *room, struct frame *frame)
{
    struct frame_header header = {0};
    int r = read_exactly(fd, (char *)&header, sizeof(header));

    if (r < 0 || !is_valid(&header))
        return r < 0 ? r : -EBADMSG;
    buffer_clear(room);

    char *data = buffer_reserve(room, header.length + 1);

    *frame = (struct frame){header.type, header.stream, data, header.length};
    return data ? read_exactly(fd, data, header.length) : -ENOMEM;
}

int frame_write(int fd, const struct frame *frame)
{
    cleanup_buffer struct buffer out = {0};

    frame_add(&out, frame);
    return out.failed ? -ENOMEM : fd_write_all(fd, out.data, out.length);
}
