records: { stream_id: quality, stream_type: BasicLiveData }
