# Small workloads for the end-to-end tests: Python takes a second to start in the emulated guest.
# Static, so that a trace of one holds nothing but what it did on purpose.
OUT ?= ../../../build/programs
FLAGS = -std=gnu17 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror -static

all: $(patsubst %.c,$(OUT)/%,$(wildcard *.c)) $(OUT)/filecalls32 $(OUT)/netcall32 $(OUT)/powers32

$(OUT)/%: %.c program.h Makefile | $(OUT)
	gcc $(FLAGS) -o $@ $<

$(OUT)/%32: %.c program.h Makefile | $(OUT)
	gcc $(FLAGS) -m32 -idirafter /usr/include/x86_64-linux-gnu -o $@ $<

$(OUT):
	mkdir -p $@
