/* Run a segmenter of one flaw class on an 8-bit grey image, with nothing but OpenVINO's C library.
 *
 *     segment MODEL.onnx STRIDE THRESHOLD OFFSET SCALE < IMAGE.pgm > MASK.pgm
 *
 * docs/export.md says how the numbers follow from model.json. With the word "scan" for OFFSET, the image's own mean
 * and deviation are taken, and SCALE is the least deviation.
 */
#include <math.h>
#include <openvino/c/openvino.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(int holds, const char *problem) {
    if (!holds) {
        fprintf(stderr, "%s\n", problem);
        exit(1);
    }
}

static void check(ov_status_e status) {
    if (status != OK) require(0, ov_get_last_err_msg());
}

static long mirrored(long place, long length) {
    place %= 2 * length;
    return place < length ? place : 2 * length - 1 - place;
}

static void measure(const unsigned char *pixels, long rows, long columns, double *mean, double *deviation) {
    long step = fmax(1, sqrt(rows * columns / 100000));
    double count = 0, sum = 0, squares = 0;
    for (long y = 0; y < rows; y += step)
        for (long x = 0; x < columns; x += step) {
            double value = pixels[y * columns + x];
            count += 1, sum += value, squares += value * value;
        }
    *mean = sum / count;
    *deviation = fmax(*deviation, sqrt(squares / count - *mean * *mean));
}

int main(int count, char **arguments) {
    require(count == 6, "Usage: segment MODEL.onnx STRIDE THRESHOLD OFFSET SCALE < IMAGE.pgm > MASK.pgm");
    long stride = atol(arguments[2]), rows, columns, white;
    double threshold = atof(arguments[3]), offset = atof(arguments[4]), scale = atof(arguments[5]);
    require(stride > 0 && scale > 0, "STRIDE and SCALE must be positive numbers.");

    int is_pgm = scanf("P5 %ld %ld %ld%*c", &columns, &rows, &white) == 3;
    require(is_pgm && white == 255 && rows > 0 && columns > 0, "The image is not a binary PGM file of 8 bits.");
    unsigned char *pixels = calloc(rows, columns);
    require(pixels && fread(pixels, columns, rows, stdin) == (size_t)rows, "The image is cut short.");
    if (!strcmp(arguments[4], "scan")) measure(pixels, rows, columns, &offset, &scale);

    int64_t height = (rows + stride - 1) / stride * stride, width = (columns + stride - 1) / stride * stride;
    ov_shape_t shape;
    ov_tensor_t *input, *output;
    float *values, *probabilities;
    check(ov_shape_create(4, (int64_t[]){1, 1, height, width}, &shape));
    check(ov_tensor_create(F32, shape, &input));
    check(ov_tensor_data(input, (void **)&values));
    for (long y = 0; y < height; y++)
        for (long x = 0; x < width; x++) {
            float pixel = pixels[mirrored(y, rows) * columns + mirrored(x, columns)];
            values[y * width + x] = (pixel - (float)offset) / (float)scale;
        }

    ov_core_t *core;
    ov_compiled_model_t *model;
    ov_infer_request_t *request;
    check(ov_core_create(&core));
    check(ov_core_compile_model_from_file(core, arguments[1], "CPU", 2, &model, "INFERENCE_PRECISION_HINT", "f32"));
    check(ov_compiled_model_create_infer_request(model, &request));
    check(ov_infer_request_set_tensor(request, "image", input));
    check(ov_infer_request_infer(request));
    check(ov_infer_request_get_tensor(request, "probabilities", &output));
    check(ov_tensor_data(output, (void **)&probabilities));

    printf("P5 %ld %ld 255\n", columns, rows);
    for (long y = 0; y < rows; y++)
        for (long x = 0; x < columns; x++) putchar(rintf(probabilities[y * width + x] * 255) > threshold * 255 ? 255 : 0);
    return 0;
}
