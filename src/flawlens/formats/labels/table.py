IMAGE_COLUMN = ("image", "file", "filename", "file name", "file_name", "path", "image name", "image_name", "image_id")
