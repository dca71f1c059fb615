module moorline.io/sdk

go 1.26
